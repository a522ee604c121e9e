"""What a run tells its user: manifest, report and exports."""
