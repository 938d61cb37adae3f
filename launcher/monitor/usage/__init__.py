"""What the cluster's jobs used over a period, from accounting."""
