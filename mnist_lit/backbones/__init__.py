"""Pretrained networks from timm: their files, and the features that they give."""
