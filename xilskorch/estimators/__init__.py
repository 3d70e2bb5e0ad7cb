"""The glue between the loss and skorch."""
