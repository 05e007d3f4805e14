"""One student's files, from folders and zips to the document that is graded."""
