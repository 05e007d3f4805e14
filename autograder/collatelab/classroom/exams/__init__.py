"""An exam in a class.

create      a new exam in the class's settings
issue       each student's notebook, and the helpers that they share
issued      what was handed out, so that nobody is graded on a contract that they never saw
"""
