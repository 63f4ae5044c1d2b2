import fc from 'fast-check';

const PIECES = (
  'SELECT SET SHOW KILL PURGE DO USE GLOBAL SESSION VARIABLES STATUS LIKE WHERE LIMIT FROM DUAL AS IN IS NOT NULL AND OR ' +
  'BETWEEN INTERVAL DAY NAMES DEFAULT BINARY LOGS BINLOG EVENTS TO BEFORE TRANSACTION concat( now() gtid_subset( ' +
  '( ) , ; . = := < + - * / % ! ? @ @@ @a @@server_id @@global. time_zone value 0 1 1.5 1e999 99999999999999999999 0x1 ' +
  "b'1' ' '' 'x' '%' \" ` \\ /* */ /*! /*!50000 /*M! -- # \n \0 é \ud83d __proto__ constructor"
).split(' ');

/** Text that is SQL in its parts and mostly nonsense as a whole. */
export const sqlSoup = fc
  .tuple(
    fc.constantFrom('', 'SELECT ', 'SELECT ', 'SET ', 'SHOW ', 'SHOW VARIABLES WHERE '),
    fc.array(fc.tuple(fc.constantFrom(...PIECES), fc.constantFrom(' ', ' ', '')), { maxLength: 12 }),
  )
  .map(([verb, pieces]) => verb + pieces.flat().join(''));
