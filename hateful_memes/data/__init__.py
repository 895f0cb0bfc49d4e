"""From the files that users have to a `datasets.DatasetDict`."""
