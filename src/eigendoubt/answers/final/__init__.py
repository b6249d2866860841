"""Replies that reason towards one final answer."""
