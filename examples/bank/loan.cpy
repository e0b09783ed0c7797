      * A loan: one record of a VSAM KSDS, with a key of two fields.
       01  LOAN.
           05  LOAN-KEY.
               10  LOAN-BOOK           PIC 9(3).
               10  LOAN-NUMBER         PIC 9(6).
           05  BORROWER                PIC X(20).
           05  PRINCIPAL               PIC 9(7)V99.
           05  RATE                    PIC 9V9(3)   COMP-3.
           05  INSTALMENTS-LEFT        PIC S9(3)    COMP.
           05  NEXT-DUE                PIC X(10).
