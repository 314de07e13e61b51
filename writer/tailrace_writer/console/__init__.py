"""The console: a page for operators and moderators, which calls the writer's documented routes."""
