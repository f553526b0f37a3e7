"""From tables, IDX files, arrays and folders of pictures to an ImageSet. No torch."""
