"""Texts as vectors from a pretrained model, made when they are first needed and then kept."""
