      * A deposit account: one record of a VSAM KSDS.
       01  ACCOUNT.
           05  ACCOUNT-ID              PIC 9(10).
           05  HOLDER                  PIC X(20).
           05  BRANCH                  PIC X(4).
           05  BALANCE                 PIC S9(7)V99 COMP-3.
           05  OVERDRAFT-LIMIT         PIC 9(5)     COMP-3.
           05  OPENED                  PIC 9(8).
           05  MONTH-END-BALANCE       PIC S9(5)V99 COMP-3 OCCURS 3.
           05  FILLER                  PIC X(18).
