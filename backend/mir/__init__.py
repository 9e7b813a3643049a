"""The model of Machine IR, its readers and its writer."""
