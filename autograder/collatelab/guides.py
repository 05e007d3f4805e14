"""Choose who answers the learner. It is done here because `learn` may not know of the key."""

from collatelab.core import paths
from collatelab.learn.guide import Guide, set_guide_maker


def _make_guide() -> Guide:
    if paths.HANDOUT.is_file():
        from collatelab.learn.handout_guide import WithoutKey

        return WithoutKey()
    from collatelab.grading.self_study import WithKey

    return WithKey()


set_guide_maker(_make_guide)
