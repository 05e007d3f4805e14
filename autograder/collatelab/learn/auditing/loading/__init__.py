"""The checks of what comes before the collate: dataset, sampler and workers."""
