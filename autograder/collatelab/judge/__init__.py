"""From what an answer did to a verdict. No I/O and no drawing; `check` and `grade` share it.

verdict, substitution       the way in, for one answer, and for one that calls earlier ones
cases, outcomes, faults     draw the cases, run the answer on them, and compare field by field
credit, clauses, effort     the band and the share; field_credit is the older rule
diagnosis, prediction       which mistakes: the fewest that together reproduce the answer
relations, alignment        those that need no key: a cast, a lost dimension, a transpose
explanation                 the costliest fault, made small by shrinking, and shown by evidence
symptoms                    what is wrong
conditions, features        when
trace, locating             where
"""
