"""What `install` puts on the path of imports."""
