password: none
fromFile: none
