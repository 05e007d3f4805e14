"""Exercises whose contracts are drawn from a seed. The families are in the key's `exams` package.

family      what a family of contracts is made of, and how one is drawn
paper       drawn contracts, as an assignment
key         one contract, as an exercise for the judge; the only part that needs torch
drill       the same for a self-paced learner
"""
