"""From a picture file to the lines, the characters or the object in it. No torch."""

# Notes that are no failure. Any other is of an unreadable picture.
REMARKS = "blank", "no writing", "joined characters", "a point or a sign"
BLANK, NO_WRITING, JOINED, MARKED = REMARKS
LINE_HEIGHT, FRAME_WIDTH = 28, 4  # A line reader's input, and the strip for which it answers.
MARKS = ".,-"  # What a line reader reads beside its classes.
