# Table 8 of the paper under its schedule.
extends: paper
only: [Table 8]
