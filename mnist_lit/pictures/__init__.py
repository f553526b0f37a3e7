"""From a picture file to the characters or the object in it. No torch."""

BLANK, NO_WRITING = REMARKS = "blank", "no writing"  # Any other note is of an unreadable picture.
