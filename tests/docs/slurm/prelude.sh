# In place of the jobs.
callsign up --module train.py --local 1
