"""Possible copies, as evidence for a person. Nothing here runs code or changes a score.

statements, authors   code as statements that can be compared, and who handed in what
alike                 authors who share what is rare in the class
pasted                answers that are the lesson's solution
other_contract        exam answers that were written for another student's contract
other_notebook        exam notebooks that were issued to another student
case, find            what the report shows of each, and all of them for one assignment
files                 the answers as files, for MOSS or JPlag
"""
