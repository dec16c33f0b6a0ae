"""From a sweep's folders to statistics, figures, tables and a page."""
