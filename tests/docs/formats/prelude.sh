python mismatch.py
printf 'name,rate\na,0.97\nb,fast\n' >rows.csv
callsign map train rows.csv --module tasks.py || test $? = 2
