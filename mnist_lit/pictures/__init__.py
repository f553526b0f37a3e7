"""From a picture file to the characters or the object in it. No torch."""
