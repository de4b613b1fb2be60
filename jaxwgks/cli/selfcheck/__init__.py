"""What `jaxwgks check` runs. It needs no extra and no file from outside the package."""
