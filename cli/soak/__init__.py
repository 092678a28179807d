"""Long trials of a private server: kills under load, and link churn."""
