# Table 3 of the paper under its schedule.
extends: paper
only: [Table 3]
