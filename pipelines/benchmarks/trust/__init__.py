"""How far audits, doubts about labels and drift warnings can be trusted."""
