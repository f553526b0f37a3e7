"""Images, labels and formats, with the errors and limits that everything shares. No torch."""
