# Table 1 of the paper under its schedule.
extends: paper
only: [Table 1]
