"""Reading and writing: scenario files, drive logs and result folders."""
