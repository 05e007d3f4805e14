"""A student's handout.

notebook, contents      what it holds; nothing else is ever copied into one
release, bundle         writing it as a folder and a zip
cautions                what the instructor should know before posting it
project                 the licence and requirements that go with it
"""
