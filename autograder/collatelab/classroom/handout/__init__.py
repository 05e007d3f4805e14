"""What leaves an instructor's machine: students' handouts, and Gradescope's autograder.

    notebook, contents      what a handout holds; nothing else is ever copied into one
    release, bundle         writing it as a folder and a zip
    precheck, rehearsal     check_before_handing_in.py, which runs on the student's machine
    gradescope/             the autograder zip, and what runs inside it

Every handout carries this file, so it imports nothing.
"""
