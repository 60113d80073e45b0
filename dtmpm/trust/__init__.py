"""The statistics of audits and of drift. Nothing here knows of models, runs or ledgers."""
