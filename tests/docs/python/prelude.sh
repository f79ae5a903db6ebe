! python not_data.py
