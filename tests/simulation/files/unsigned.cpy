       01  ANY-RECORD.
           05  REC-KEY     PIC S9(3) COMP-3.
           05  KIND        PIC X.
           05  SERIAL      PIC S9(3) COMP-3.
           05  TIER        PIC S9 COMP-3.
           05  AMOUNT      PIC 9(5) COMP-3.
