"""Drafting a site, and trying it."""
