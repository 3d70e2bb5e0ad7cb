# Table 5 of the paper under its schedule.
extends: paper
only: [Table 5]
