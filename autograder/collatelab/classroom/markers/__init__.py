"""Marking by several people, each on a page of their own that needs only a browser.

deal, sections    who marks whom
page, piles       a marker's page, on which answers with one diagnosis sit together
anonymity         taking a student's name out of their work
dealt             what each page showed, which stays in the class folder
saved, take       the file that a page saves, and taking its marks into the gradebook
"""
