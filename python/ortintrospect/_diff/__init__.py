"""`diff`: can a model that worked with the old library break with the new one?"""
