# Table 6 of the paper under its schedule.
extends: paper
only: [Table 6]
