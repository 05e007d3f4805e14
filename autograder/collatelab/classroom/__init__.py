"""`collatelab class`: a course run from an nbgrader folder. Only `grade` ever loads torch.

    settings, folder, source    class.toml, where things are, and each assignment's source notebook
    create                      a new class folder
    identity                    who is who, from one roster to the next
    collect, downloads          taking in a download, and keeping it
    ownership, doubts           whose each kept file is, and whose it could be
    filing, submitted, receipts submitted/, made to agree with that
    hand_ins, grade, regrades   what is there now, grading what has changed, and what that did
    upgrade                     results that an earlier release stored
    policy, scoring, late_work  from a verdict to a score: the settings, marks by hand, lateness
    rescoring                   who moved when the settings changed
    publish                     from results to the gradebook, autograded/ and feedback/
    markers/                    sheets for several markers, and taking their marks back
    copies/                     possible copies, for the report, and the answers as files
    export, overview            views of the `Sheet` that `publish` returns
    nbgrader_hooks              nbgrader's own commands, through the above

A result says what it was graded from, so a score is current only while that still holds. The
gradebook holds the marks that people give. Everything else can be made again from those two.
"""
