# Table 7 of the paper under its schedule.
extends: paper
only: [Table 7]
