"""The pages for groups, batches and providers' exports."""
