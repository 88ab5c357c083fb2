"""Episodes, statistics, reports and videos."""
