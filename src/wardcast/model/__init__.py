"""Embeddings, backbones, concept modules and heads."""
