"""What users give: files, folders, logs and builds."""
