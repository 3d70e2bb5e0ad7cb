# Table 4 of the paper under its schedule.
extends: paper
only: [Table 4]
