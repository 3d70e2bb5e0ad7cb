# Table 2 of the paper under its schedule.
extends: paper
only: [Table 2]
