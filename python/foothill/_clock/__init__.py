"""--clock predicted: one clock for all the processes of a job."""
