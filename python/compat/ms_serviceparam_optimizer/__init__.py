"""The readers and the score of the vendor's serving optimizer. Its search is `foothill tune --config`."""
